"""Given names in the recipe "prints/1": in lower case, without accents. Never edit them."""

_PLAIN = """
    aaliyah aarav aaron aarti abby abdi abdul abdullah abebe abena abhishek abigail adaeze adam adebayo
    adeola aditi aditya adrian adriana afua ahmad ahmed ahmet aidan aiden aiko aino aisha aiyana ajay akash
    akira akosua alan alejandra alejandro alessandro alex alexander alexandra alexei alexis alfie ali alice
    alicia alina alison allison alma alyssa aman amanda amani amar amara amelia amina amir amira amit amy
    ana ananya anders andre andrea andreas andrei andres andrew andy angela anika anil anita anjali ann anna
    anne annie annika anouk anthony antoine anton antonio anya aoife ariana arif arjun arnav arthur arun
    arya asha ashley ashok astrid audrey ava ayesha ayo ayodele ayse ayumi aziz babatunde bao barbara
    beatrice beatriz becky bella ben benjamin beth betty bilal billy bjorn blake bob bobby bongani brad
    brandon brenda brian brianna bridget bruno caleb callum cameron camila camille carl carla carlos carmen
    carol caroline carrie catalina catherine cathy cecilia charles charlie charlotte chen chiamaka chiara
    chidi chika chinedu chinonso chioma chloe chris christina christine christopher cian ciara cindy claire
    clara claudia cody colin connor craig daisuke dan dana daniel daniela danny daria darius darnell dave
    david deandre debbie deborah deepa deepak demetrius denise dennis derek deshawn dev devon diana diego
    dimitri dinesh divya dmitri dmitry dominic donna dora doris doug dylan ebony eddie edith eduardo edward
    efua eilidh ekaterina eleanor elena eleni eli elias elif elijah elise elizabeth ella ellen ellie elsa
    emeka emil emilia emilio emily emma emmanuel emre enrique eoin eric erica erik erin esi esperanza esther
    ethan ethel eva evan evelyn ezra faisal farah farhan farid fatima fatma fatou felipe felix fernanda
    fernando finn fiona francesca francisco francois fred freya funmi gabriel gabriela gareth gary gaurav
    gemma george gina giorgos giovanni giulia giuseppe gloria graham greg greta guillermo gustavo hafsa
    hamid hamza hana hannah hans harper harry haruka haruto hasan hassan hector heidi helen helena henry
    hina hiro hiroshi hugo hussein ian ibrahim ifeoma igor ikenna ilya iman imani imran ines ingrid irene
    irina isaac isabel isabella isha ishaan isla ismail ivan ivana jack jackson jacob jacques jada jake
    jakub jamal james jamie jamila jana jane janet jared jasmin jason javier jayden jean jeff jen jenna
    jennifer jenny jeremy jerry jess jesse jessica jia jiho jill jim jimin jimmy jing joanna joao joe joel
    johan johann john johnny jon jonas jonathan jorge jose joseph josh joshua josie joyce juan juanita judy
    julia julian julie julio juma jun justin kai kaito kamal kamala kareem karen karim karl katarzyna kate
    katherine kathy katie katya kavita kavya kayla keanu keiko keisha keith kelly kemi ken kenji kenneth
    kenta kevin khadija khalid kiara kieran kim kiran klaus kofi kwabena kwaku kwame kwesi kyle lakshmi
    lamar larry lars latoya laura lauren layla leah leandro lee leila leilani lena leo leon leticia liam
    lila lillian lina linda lindiwe ling lisa liz logan lola lorenzo louis louise luca lucas lucia lucy luis
    luisa lukas luke lydia maddie madeline magdalena mahmoud malik mamadou manoj manuel marco marcus marek
    margaret maria mariam mariana marie mario marisol marko marta martha martin mary maryam mason mateo
    mateusz matilda matt matteo matthew maya meena meera megan megumi mehdi mehmet mei melanie melissa mia
    michael michelle miguel mika mike mikhail milo mina ming minh minjun mira miriam mohamed mohammad
    mohammed moira molly monica muhammad mustafa nadia nancy naomi nasser natalia natalie natasha nathan
    neha neil ngozi nguyen nia niamh nicholas nick nicolas nicole nikhil nikita nikolai nikos nina nisha
    nkechi noah noor nora nour nuno obinna oisin olaf oleg olga oliver olivia olu olumide oluwaseun omar
    oscar owen pablo paolo parisa patricia patrick paul paula pavel pedro pete peter philip pierre piotr
    pooja pradeep pranav priya priyanka rachel rafael rahim rahul raj rajesh ramesh ramon rania rashid ravi
    rebecca reem renata reza ricardo richard rin rita riya robert roberto rodrigo roger rohan rohit ron rosa
    rosie ruben ruth ryan ryo saanvi sabrina sadia saeed sakura salim sally salma sam samantha sami samir
    samira samuel sana sandra sanjay santos saoirse sara sarah sasha scott sean sebastian seo sergei sergio
    shanice sharon shirin shreya siddharth simon simone siobhan sipho sita sneha sofia sonia soo sophia
    sophie sora soren stefan stella stephanie stephen steve steven sue sunil sunita suresh susan sven
    svetlana takashi takumi tamara tanvi tanya tara tariq taro tatiana taylor ted temi tendai teresa tess
    thabo thandi thandiwe thanh theo thomas tiago tim timmy tina tom tomas tomasz tommy tony trevor tuan
    tunde tyler tyrone uche umar usman valentina valeria vanessa vera veronica victor vijay vikram vincent
    vivek vivian vladimir walter wanjiru wayne wei wendy william xavier xiao ximena xin xiomara yan yara
    yasmin yasmine yolanda yosef youssef yui yuki yuna yuri yusuf yuto yvonne zach zachary zahra zainab
    zanele zara zeynep zoe zuri
"""
_ALSO_WORDS = """
    amber april art bill chase daisy dawn faith frank grace hazel heather holly hope hunter iris ivy jade
    jasmine jay joy june li lily mark may pat penny poppy ray rob robin rose summer will
"""

NAMES = frozenset(_PLAIN.split())
"""They are not also everyday words or places. Other names are known by where they stand."""
WHEN_CAPITALISED = frozenset(_ALSO_WORDS.split())
